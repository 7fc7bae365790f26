// The Python child: starts it, exchanges JSON lines with it, and replaces it when it fails.
import { spawn } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { createInterface } from 'node:readline'

const PROTOCOL = 1
const START_MS = 5000
const REPLY_MS = 1500
const EXIT_MS = 500
const REST_MS = 30_000 // after repeated time-outs, so that a frozen child does not stall every step

// DSH's own logger reaches no terminal, and stdout carries the SDK's protocol.
export const warn = (text) => console.error(`output-loop-guard: ${text}`)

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
  #process
  #waiting = [] // replies come in the order of the requests
  #replyMs = START_MS
  alive = true

  constructor(config, onFailure) {
    this.onFailure = onFailure
    const [program, ...args] = findCommand(config)
    try {
      // Not in the user's project, where a file could pass for the program or for a module.
      const options = { cwd: homedir(), stdio: ['pipe', 'pipe', 'inherit'], windowsHide: true }
      this.#process = spawn(program, [...args, 'dsh', 'child'], options)
      this.#process.on('error', (error) => this.#fail(`could not start (${error.message})`))
      this.#process.on('close', (code, signal) => this.#fail(`ended (${signal ?? `exit status ${code}`})`))
      this.#process.stdin.on('error', () => {}) // unheard, EPIPE would kill DSH; 'close' reports it
      createInterface({ input: this.#process.stdout }).on('line', (line) => this.#receive(line))
      process.once('exit', this.#kill)
    } catch (error) {
      this.#fail(`could not start (${error.message})`)
    }
    this.hello = this.ask({ op: 'hello', protocol: PROTOCOL, config: config ?? {} })
  }

  /** Resolves to the reply, or to null if the child has failed. Never rejects. */
  ask(request) {
    if (!this.alive) return Promise.resolve(null)
    return new Promise((resolve) => {
      const entry = { resolve }
      // If DSH itself was busy, the reply is still in the pipe: let it be read first.
      const expire = () => setImmediate(() => this.#waiting.includes(entry) && this.#fail('did not answer', true))
      entry.timer = setTimeout(expire, this.#replyMs)
      this.#waiting.push(entry)
      this.#process.stdin.write(JSON.stringify(request) + '\n')
    })
  }

  /** End of input lets the child finish its journal entry. */
  async close() {
    if (!this.alive) return
    this.#release()
    const timer = setTimeout(this.#kill, EXIT_MS)
    await new Promise((resolve) => {
      this.#process.once('exit', resolve).once('error', resolve)
      this.#process.stdin.end()
    })
    clearTimeout(timer)
    this.#kill()
  }

  #receive(line) {
    let reply
    try {
      reply = JSON.parse(line)
    } catch {
      return this.#fail('wrote something that is not its protocol')
    }
    this.#replyMs = REPLY_MS
    const entry = this.#waiting.shift()
    clearTimeout(entry?.timer)
    entry?.resolve(reply)
  }

  #kill = () => {
    process.off('exit', this.#kill)
    if (this.#process?.pid) this.#process.kill('SIGKILL')
  }

  #release() {
    this.alive = false
    for (const { resolve, timer } of this.#waiting.splice(0)) {
      clearTimeout(timer)
      resolve(null)
    }
  }

  #fail(reason, timedOut = false) {
    if (!this.alive) return
    this.#release()
    this.#kill()
    this.onFailure(reason, timedOut)
  }
}

/** Keeps one child running. */
export class Supervisor {
  #child
  #timeouts = 0
  #restUntil = 0
  #lastWarning

  constructor(config) {
    this.config = config
    this.connect()
  }

  /** Resolves to `{child, limits}`, or to null while there is no guard. */
  async connect() {
    if (!this.#child?.alive) {
      if (Date.now() < this.#restUntil) return null
      this.#child = new Child(this.config, (reason, timedOut) => this.#failed(reason, timedOut))
    }
    const child = this.#child
    const hello = await child.hello
    if (hello?.error) this.#warnOnce(`${hello.error}. DSH runs unguarded until this is fixed.`)
    if (!hello?.limits) return null
    if (this.#lastWarning) warn('guarding again.')
    this.#lastWarning = undefined
    this.#timeouts = 0
    return { child, limits: hello.limits }
  }

  close() {
    this.#restUntil = Infinity
    return this.#child?.close()
  }

  #failed(reason, timedOut) {
    if (timedOut && ++this.#timeouts > 1) this.#restUntil = Date.now() + REST_MS
    this.#warnOnce(`the Python child ${reason}. Output is unguarded until it restarts; see \`loop-guard dsh doctor\`.`)
  }

  #warnOnce(text) {
    if (text !== this.#lastWarning) warn(text)
    this.#lastWarning = text
  }
}
