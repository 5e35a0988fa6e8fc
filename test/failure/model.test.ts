import { testSeeds } from './model/suite.js';

// For a longer search: MODEL_FIRST_SEED=1000 MODEL_SEEDS=500 npx vitest run test/failure/model.test.ts
testSeeds(Number(process.env.MODEL_FIRST_SEED ?? 1), Number(process.env.MODEL_SEEDS ?? 6));
