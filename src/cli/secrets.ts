import { readFile } from 'node:fs/promises';

/** The three places that a secret may come from. The first that is given counts. */
interface Sources {
  /** The flag, such as `--token`. The file's is that with `-file` added. */
  flag: string;
  given: string | undefined;
  file: string | undefined;
  variable: string;
}

async function readText(file: string, flag: string): Promise<string> {
  const bytes = await readFile(file).catch(({ code }: NodeJS.ErrnoException) => {
    // The name is not shown, since the secret itself may have been put there by mistake.
    throw new Error(`The file of ${flag}-file cannot be read (${code}).`);
  });
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`The file of ${flag}-file is not UTF-8 text. Save it as UTF-8.`);
  }
}

/** A secret without the blanks around it. An empty one is refused, since it would switch a safeguard off. */
export async function readSecret({ flag, given, file, variable }: Sources): Promise<string | undefined> {
  const text = given ?? (file === undefined ? process.env[variable] : await readText(file, flag));
  if (text?.trim() !== '') return text?.trim();
  const source = given !== undefined ? flag : file !== undefined ? `The file of ${flag}-file` : variable;
  throw new Error(`${source} is empty.`);
}
