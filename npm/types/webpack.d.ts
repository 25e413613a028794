import type { WebpackPluginInstance } from 'webpack';

import type { Options } from './options.js';

export type { CompileOptions, Options, Repository } from './options.js';

export default function webnnc(options?: Options): WebpackPluginInstance;
