import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const anchorsOf = (page: string) =>
  Array.from(readFileSync(page, 'utf8').matchAll(/^#+ (.*)/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

/** Follows every link from the README of a folder, and lists those that lead to no file or to no heading. */
export function brokenLinks(folder: string) {
  const broken = [];
  const pages = new Set([join(folder, 'README.md')]);
  for (const page of pages) {
    for (const [link, path, anchor] of readFileSync(page, 'utf8').matchAll(/\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)/g)) {
      const target = path ? join(dirname(page), path) : page;
      if (!existsSync(target) || (anchor && !anchorsOf(target).includes(anchor))) broken.push(`${page}: ${link}`);
      else if (target.endsWith('.md')) pages.add(target);
    }
  }
  return broken;
}
