// One model call: shows its chunks to the child, and carries out the child's orders (see orders.py).
//
//   passing   DSH gets each delta at once. A `block-end` waits until the child releases it or the stream finishes,
//             because a block that has ended can no longer be trimmed. If the child dies, a new one takes over.
//   relaying  After a cut, DSH gets only the chunks that the child writes. If the child dies now, the call fails with
//             an error that DSH retries.
import { warn } from './child.js'

// The child is asked once this much text has come and this much time has passed, or at the larger size regardless.
const BATCH_CHARS = 32
const BATCH_MS = 25
const MAX_BATCH_CHARS = 2048
const CHILDREN_PER_CALL = 2

const CHILD_LOST = { code: 'TRANSPORT', message: 'The loop guard failed in the middle of a recovery.' }
const DEFAULT_FINISH = { type: 'finish', reason: { kind: 'stop' } } // what DSH takes a stream with no finish to mean

let calls = 0

export class GuardedCall {
  #id = ++calls
  #child
  #childrenLeft = CHILDREN_PER_CALL
  #relaying = false
  #seen = [] // runs of deltas are joined; while passing all chunks stay, for a child that takes over
  #sent = 0
  #unsentChars = 0
  #askedAt = 0
  #held = []
  #inReasoningLine = false

  /** `dsh` has `describe(child)`, `ask(order)` and `act(orders)`, which do what needs DSH's own objects. */
  constructor(supervisor, dsh) {
    Object.assign(this, { supervisor, dsh })
  }

  async *run(next) {
    try {
      let orders = this.#note(await this.#open())
      while (!orders.done) {
        const upstream = orders.ask ? await this.dsh.ask(orders.ask) : next()
        orders = yield* this.#follow(upstream)
        if (!orders.done) yield* orders.chunks
      }
      this.supervisor.succeeded()
      for (const chunk of orders.chunks) {
        if (chunk.type === 'finish' && orders.steer) this.dsh.act({ steer: orders.steer })
        yield chunk
      }
    } finally {
      this.#child?.ask({ op: 'close', call: this.#id })
    }
  }

  /** Follows one attempt. Returns the orders that end it, and by returning closes its connection. */
  async *#follow(upstream) {
    for await (const chunk of upstream) {
      const passes = !this.#relaying && (chunk.type === 'block-start' || chunk.type.endsWith('-delta'))
      if (!this.#relaying && !passes) this.#held.push(chunk)
      if (passes && chunk.type !== 'block-start') {
        this.#inReasoningLine = chunk.type === 'reasoning-delta' && !chunk.text.endsWith('\n')
        yield chunk
      }
      if (!this.#add(chunk)) continue
      const orders = await this.#judge()
      const ends = orders.ask || orders.done
      if (orders.release) yield* this.#release((held) => orders.release.includes(held.index))
      if (passes && chunk.type === 'block-start') yield chunk
      if (ends) return this.#cut(orders)
      if (orders.chunks) yield* orders.chunks
    }
    if (!this.#relaying) return { done: true, chunks: this.#release(() => true) }
    this.#add(DEFAULT_FINISH)
    return this.#judge()
  }

  #cut(orders) {
    this.#relaying = true
    this.#held = []
    return orders
  }

  #release(chosen) {
    const released = this.#held.filter(chosen)
    this.#held = this.#held.filter((chunk) => !chosen(chunk))
    return released
  }

  /** Notes a chunk for the child, and returns whether it is time to ask. */
  #add(chunk) {
    if (!chunk.type.endsWith('-delta')) {
      this.#seen.push(chunk)
      return true
    }
    const field = chunk.type === 'tool-call-delta' ? 'argumentsDelta' : 'text'
    const last = this.#seen.length > this.#sent && this.#seen.at(-1)
    const continues = last && last.type === chunk.type && last.index === chunk.index && last.name === chunk.name
    if (continues) last[field] += chunk[field]
    else this.#seen.push({ ...chunk })
    const chars = (this.#unsentChars += chunk[field].length)
    return chars >= MAX_BATCH_CHARS || (chars >= BATCH_CHARS && performance.now() - this.#askedAt >= BATCH_MS)
  }

  async #judge() {
    let orders
    while (this.#child && !(orders = this.#ask({ op: 'feed', chunks: this.#seen.slice(this.#sent) }))) {
      if (this.#relaying) break
      await this.#open()
    }
    if (this.#relaying || orders?.ask) this.#seen = []
    this.#sent = this.#seen.length
    this.#unsentChars = 0
    this.#askedAt = performance.now()
    if (orders) return this.#note(orders)
    if (!this.#relaying) return { release: this.#held.map((chunk) => chunk.index) }
    return { done: true, chunks: [{ type: 'finish', reason: { kind: 'error', failure: CHILD_LOST } }] }
  }

  /** Starts the call in a child. With no child, the orders are empty and the stream passes unguarded. */
  async #open() {
    this.#sent = 0
    while (this.#childrenLeft-- > 0 && (this.#child = await this.supervisor.connect())) {
      const orders = this.#ask({ op: 'open', ...this.dsh.describe(this.#child) })
      if (orders) return orders
    }
    return {}
  }

  #ask(request) {
    const orders = this.#child.ask({ ...request, call: this.#id })
    if (orders && !orders.error) return orders
    if (orders) {
      warn(`this reply is unguarded after a fault: ${orders.error}`)
      this.#childrenLeft = 0
    }
    this.#child = undefined
  }

  #note(orders) {
    for (const { line } of orders.trips ?? []) {
      warn(line, this.#inReasoningLine ? '\n' : '') // headless prints reasoning to stderr too
      this.#inReasoningLine = false
    }
    this.dsh.act({ trips: orders.trips, record: orders.record })
    return orders
  }
}
