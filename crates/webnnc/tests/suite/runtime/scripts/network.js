// Loading from a host that fails. The cases run at once, since retries wait.
import { failing, fails, load, looksUp } from './check.js';

const from = (plan, options) => load('lookup', { baseUrl: failing(plan), ...options });

export async function retriesWhatMayMend() {
  await Promise.all([
    ...['503,ok', '429,500,ok', 'drop,ok', 'drop,502,drop,ok'].map((plan) => from(plan).then(looksUp)),
    ...['corrupt,ok', 'drop,corrupt,ok', 'corrupt,drop,ok'].map((plan) => from(plan).then(looksUp)),
    fails(from('503'), 'weights-', 'answered 503'),
    fails(from('corrupt'), 'weights-', 'checksum'),
    fails(from('404,ok'), 'weights-', 'answered 404'),
    fails(from('html,ok'), 'weights-', 'HTML page', 'baseUrl'),
    fails(from('long,ok'), 'weights-', 'longer than'),
    fails(from('500', { signal: AbortSignal.timeout(500) }), 'TimeoutError'),
  ]);
}
