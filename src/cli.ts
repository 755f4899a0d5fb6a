#!/usr/bin/env node
import { runCommandLine } from './main/cli/run.js';

void runCommandLine();
