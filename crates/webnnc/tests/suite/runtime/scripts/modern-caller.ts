import { load } from './half/model.js';

using model = await load({ context: await navigator.ml.createContext() });
export const y: Float16Array = (await model.run({ x: new Float16Array(16) })).y.data;
export const why: string = (await model.context.lost).message;
