// The Python child: starts it, exchanges JSON lines with it, and replaces it when it fails.
//
// A question blocks DSH's thread until it is answered, which takes about a millisecond. Waiting on the event loop
// would not do. On a fast OpenAI-style route DSH parses megabytes of events in one turn of that loop, so an answer would
// lie unread for minutes. And a response that is left unread while we wait can crash Node's HTTP client.
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { MessageChannel, Worker, receiveMessageOnPort } from 'node:worker_threads'

const PROTOCOL = 2
const START_MS = 10_000
const REPLY_MS = 3000
const EXIT_MS = 1000 // time for the child to finish its journal entry
const REST_MS = 30_000 // after repeated time-outs, so that a frozen child does not stall every step

// DSH's own logger reaches no terminal, and stdout carries the SDK's protocol.
export const warn = (text, before = '') => console.error('%s', `${before}output-loop-guard: ${text}`)

function findCommand(config) {
  const given = config?.command ?? process.env.LOOP_GUARD_COMMAND
  if (given) return [given].flat()
  try {
    return JSON.parse(readFileSync(new URL('command.json', import.meta.url), 'utf8'))
  } catch {
    return ['loop-guard'] // added with `dsh plugin add`, which writes no command.json
  }
}

class Child {
  #counter = new Int32Array(new SharedArrayBuffer(4))
  #port
  #exited
  alive = true
  /** For each agent, the id of the last message that this child has been sent. */
  lastSent = new WeakMap()

  constructor(config, onFailure) {
    this.onFailure = onFailure
    this.hello = this.#start(config).catch((error) => this.#fail(`could not start (${error.message})`))
  }

  /** Returns the answer, or undefined if the child has failed. */
  ask(request) {
    if (!this.alive) return
    this.#port.postMessage({ line: JSON.stringify(request) })
    const deadline = performance.now() + REPLY_MS
    for (;;) {
      const count = Atomics.load(this.#counter, 0)
      const received = receiveMessageOnPort(this.#port)
      if (received) return this.#read(received.message)
      const left = deadline - performance.now()
      if (left <= 0) return this.#read({ timedOut: true })
      Atomics.wait(this.#counter, 0, count, left)
    }
  }

  close(exitMs = EXIT_MS) {
    if (this.alive) this.#port.postMessage({ exitMs })
    this.alive = false
    return this.#exited
  }

  /** Python takes a moment to start, so this one answer is awaited without blocking. */
  async #start(config) {
    const { port1, port2 } = new MessageChannel()
    this.#port = port1
    const workerData = { command: findCommand(config), port: port2, counter: this.#counter }
    const worker = new Worker(new URL('pipe.js', import.meta.url), { workerData, transferList: [port2], execArgv: [] })
    const exited = once(worker, 'exit')
    // A program that the child started may hold its pipes open, and must not keep DSH from exiting.
    worker.unref()
    this.#exited = exited.catch(() => {})
    port1.postMessage({ line: JSON.stringify({ op: 'hello', protocol: PROTOCOL, config: config ?? {} }) })
    const answer = once(port1, 'message', { signal: AbortSignal.timeout(START_MS) })
    const [message] = await Promise.race([answer.catch(() => [{ timedOut: true }]), exited.then(() => answer)])
    return this.#read(message)
  }

  #read({ line, failure, timedOut }) {
    if (timedOut) return this.#fail('did not answer', true)
    if (failure) return this.#fail(failure)
    try {
      return JSON.parse(line)
    } catch {
      return this.#fail('wrote something that is not its protocol')
    }
  }

  #fail(reason, timedOut = false) {
    if (!this.alive) return
    this.close(0)
    this.onFailure(reason, timedOut)
  }
}

/** Keeps one child running. */
export class Supervisor {
  #child
  #timeouts = 0
  #restUntil = 0
  /** Why there is no guard, for as long as there is none. */
  trouble

  constructor(config) {
    this.config = config
    this.connect()
  }

  /** Resolves to a child that is ready, or to undefined while there is no guard. */
  async connect() {
    if (!this.#child?.alive) {
      if (Date.now() < this.#restUntil) return
      this.#child = new Child(this.config, (reason, timedOut) => this.#failed(reason, timedOut))
    }
    const child = this.#child
    const hello = await child.hello
    if (hello?.error) this.#warnOnce(`${hello.error}. DSH runs unguarded until this is fixed.`)
    if (!hello?.ready || !child.alive) return
    if (this.trouble) warn('guarding again.')
    this.trouble = undefined
    return child
  }

  /** Says that a model call was judged to its end, so earlier time-outs were passing ones. */
  succeeded() {
    this.#timeouts = 0
  }

  forget(agent) {
    if (this.#child?.lastSent.has(agent)) this.#child.ask({ op: 'forget', session: agent.id })
  }

  async close() {
    this.#restUntil = Infinity
    let timer
    await Promise.race([this.#child?.close(), new Promise((resolve) => (timer = setTimeout(resolve, 2 * EXIT_MS)))])
    clearTimeout(timer)
  }

  #failed(reason, timedOut) {
    if (timedOut && ++this.#timeouts > 1) this.#restUntil = Math.max(this.#restUntil, Date.now() + REST_MS)
    this.#warnOnce(`the Python child ${reason}. Output is unguarded until it restarts; see \`loop-guard dsh doctor\`.`)
  }

  #warnOnce(text) {
    if (text !== this.trouble) warn(text)
    this.trouble = text
  }
}
