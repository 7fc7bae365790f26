// Passes one model stream to DSH at once, and in batches to the child, until the child orders a cut.
import { warn } from './child.js'

const BATCH_CHARS = 64
const MAX_UNJUDGED_CHARS = 8192 // a stream this far ahead of the child waits for it
let streams = 0

const textOf = (message) => message.content.flatMap((block) => (block.type === 'text' ? block.text : [])).join('\n')

/** The latest human messages and tool results, newest first, within the child's limits. */
function conversation(messages, limits) {
  const room = { user: { ...limits.user }, tool: { ...limits.tool } }
  const found = []
  for (const message of messages.toReversed()) {
    const role = message.source?.kind
    const left = Object.hasOwn(room, role) && room[role]
    if (!left || left.chars <= 0 || left.messages-- <= 0) continue
    const text = textOf(message)
    const long = text.length > 2 * left.chars
    found.push([role, message.id, long ? text.slice(0, left.chars) + text.slice(-left.chars) : text])
    left.chars -= text.length
  }
  return found
}

/** The child's view of one stream. */
class Watch {
  #id = ++streams
  #chunks = [] // all of them, so that a new child can take over; runs of deltas are joined
  #sent = 0
  #child
  #childrenLeft = 2
  #unsentChars = 0
  unjudgedChars = 0
  flushing = null
  cut = null

  constructor(supervisor, options, wake) {
    Object.assign(this, { supervisor, options, wake })
  }

  add(chunk) {
    if (!this.#childrenLeft) return
    const text = chunk.text ?? chunk.argumentsDelta ?? ''
    const last = this.#chunks.length > this.#sent && this.#chunks.at(-1)
    if (text && last.type === chunk.type && last.index === chunk.index && !chunk.name) last.text += text
    else {
      const { type, index, id, name, blockType } = chunk
      this.#chunks.push({ type, index, id, name, blockType, text })
    }
    this.unjudgedChars += text.length
    if ((this.#unsentChars += text.length) >= BATCH_CHARS) this.flush()
  }

  flush() {
    return (this.flushing ??= this.#exchange()
      .catch((error) => {
        this.#childrenLeft = this.unjudgedChars = 0
        warn(`this reply is unguarded after a fault: ${error.stack}`)
      })
      .finally(() => {
        this.flushing = null
        if (this.cut) this.wake()
        else if (this.#childrenLeft && this.#unsentChars >= BATCH_CHARS) this.flush()
      }))
  }

  /** Waits until all text so far is judged. */
  async settle() {
    while (!this.cut && this.#childrenLeft && this.unjudgedChars) await this.flush()
  }

  close(finish) {
    this.#childrenLeft = 0
    this.#child?.ask({ op: 'close', stream: this.#id, finish })
  }

  async #exchange() {
    const request = { op: 'feed', stream: this.#id }
    if (!this.#child) {
      const guard = await this.supervisor.connect()
      if (!guard || !this.#childrenLeft) return void (this.#childrenLeft = this.unjudgedChars = 0)
      const { sessionId, model, temperature, reasoningEffort, messages } = this.options
      const recent = conversation(messages, guard.limits)
      request.open = { session: sessionId, model, temperature, effort: reasoningEffort, messages: recent }
      this.#child = guard.child
    }
    const chars = this.unjudgedChars
    request.chunks = this.#chunks.slice(this.#sent)
    this.#sent = this.#chunks.length
    this.#unsentChars = 0
    const reply = await this.#child.ask(request)
    if (reply?.error) throw new Error(reply.error)
    if (reply) {
      this.unjudgedChars -= chars
      this.cut = reply.cut
    } else if (this.#childrenLeft) {
      this.#child = undefined
      this.#sent = 0
      this.#childrenLeft--
    }
  }
}

/** Yields `upstream` unchanged. On a loop it leaves `upstream`, and yields what `onCut(cut)` returns. */
export async function* guardStream(supervisor, options, upstream, onCut) {
  let queue = []
  let wake = () => {}
  let ended = false
  let failure
  let finish
  const watch = new Watch(supervisor, options, () => wake())

  // Read apart from the waiting: back-pressure can trip a fatal assertion in Node's HTTP client.
  ;(async () => {
    try {
      for await (const chunk of upstream) {
        if (ended || watch.cut) break
        queue.push(chunk)
        wake()
      }
    } catch (error) {
      failure = { error }
    }
    ended = true
    wake()
  })()

  try {
    while (!watch.cut && (queue.length || !ended)) {
      if (!queue.length) await new Promise((resolve) => (wake = resolve))
      const batch = queue
      queue = []
      for (const chunk of batch) {
        // A block that has ended can no longer be trimmed, and its tool call will run.
        const barrier = !chunk.type.endsWith('-delta') || watch.unjudgedChars > MAX_UNJUDGED_CHARS
        if (barrier && watch.unjudgedChars) await watch.settle()
        if (watch.cut) break
        if (chunk.type === 'finish') finish = chunk.reason.kind
        watch.add(chunk)
        yield chunk
      }
    }
    if (watch.cut) yield* onCut(watch.cut)
    else if (failure) throw failure.error
  } finally {
    ended = true
    watch.close(finish)
  }
}
