// A second copy of a small model, in the caller's thread. It takes the runs that are shorter than a trip to the Worker.

/** The Worker must answer this many runs in a row this quickly. */
const PROOF_RUNS = 3;
const SHORT_MS = 2;

/** After a run of this length in the caller's thread, the Worker takes over again. */
const LONG_MS = 8;

export class Twin {
  /** @type {Uint8Array[]} The weights, until it starts. */
  #pieces = [];
  /** @type {Server | undefined} */
  #server;
  #hasStarted = false;
  /** The inputs' shapes in the latest runs. */
  #shapes = '';
  #shortRuns = 0;
  #setting;
  #connection;

  /**
   * @param {EngineSetting<WasmProgram>} setting
   * @param {import('./connection.js').Connection} connection
   */
  constructor(setting, connection) {
    this.#setting = setting;
    this.#connection = connection;
  }

  /** @param {Uint8Array} piece of the weights */
  receive(piece) {
    this.#pieces.push(piece.slice());
  }

  async #start() {
    this.#hasStarted = true;
    const { program, definition } = this.#setting;
    const module = await WebAssembly.compile(/** @type {Kernels} */ (this.#connection.kernels).unsharedBinary);
    const server = program.createServer();
    await server.call('start', { kernels: { module }, helpers: [], reservation: 0 });
    await server.call('create', { lengths: definition.weightLengths });
    for (const piece of this.#pieces.splice(0)) await server.call('receive', piece);
    this.#server = server;
  }

  /**
   * Runs here or in the Worker. The run uses no slot.
   * @param {WasmRun} request
   * @param {() => Promise<WasmAnswer>} inWorker
   */
  async run(request, inWorker) {
    const shapes = request.inputs.map(({ shape }) => shape).join(';');
    if (shapes !== this.#shapes) this.#shortRuns = 0;
    this.#shapes = shapes;
    const server = this.#shortRuns >= PROOF_RUNS && !this.#connection.running ? this.#server : undefined;
    // With a ticket, runs pause now and then, so that even a loop of them lets the page draw.
    /** @type {WasmAnswer} */
    const answer = await (server ? server.call('run', { ...request, ticket: 0 }) : inWorker());
    const isShort = shapes === this.#shapes && answer.ms <= (server ? LONG_MS : SHORT_MS);
    this.#shortRuns = isShort ? this.#shortRuns + 1 : 0;
    // If it cannot start, the Worker goes on alone.
    if (this.#shortRuns >= PROOF_RUNS && !this.#hasStarted) this.#start().catch(() => {});
    return answer;
  }
}
