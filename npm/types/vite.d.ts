import type { Plugin } from 'vite';

import type { Options } from './options.js';

export type { CompileOptions, Options, Repository } from './options.js';

export default function webnnc(options?: Options): Plugin[];
