import { testSeeds } from './model/suite.js';

testSeeds(7, 10);
