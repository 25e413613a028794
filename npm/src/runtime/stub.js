/** The file that a site serves in place of a model holds this, and then the model's key in `models`. */
export const STUB = 'webnnc has compiled ';
