export const ARTICLES = [
  'Reset a forgotten password to sign in again',
  'Turn on two-step verification',
  'Track a parcel that is on its way',
  'Return an item and get a refund',
  'Change the delivery address of an order',
  'Update an expired credit card',
  'Download an invoice for your taxes',
  'Cancel or pause a subscription',
  'Make the battery last longer',
  'Fix a weak wireless connection',
  'Repair a cracked screen under warranty',
  'Stop promotional emails',
];
