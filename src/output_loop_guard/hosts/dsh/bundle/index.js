// The DSH plugin. It carries streams to the Python child and carries out the child's orders.
// All detection and policy are in Python.
import { randomUUID } from 'node:crypto'
import { Supervisor, warn } from './child.js'
import { guardStream } from './stream.js'

export const name = 'output-loop-guard'
export const inject = ['agents', 'llm']

const ERROR_CODE = 'OUTPUT_LOOP'

export function apply(ctx, config) {
  if (config?.enabled === false) return
  const supervisor = new Supervisor(config)
  ctx.effect(() => () => supervisor.close())

  // Each is keyed by a turn's abort signal, so it ends with the turn.
  const overrides = new WeakMap()
  const lastWords = new WeakMap()
  const reissued = new WeakSet()

  // Changed here and not in `agent/request`, whose changes are saved with the session.
  async function* askWith(changes, options, next) {
    const changed = { ...options, ...changes }
    reissued.add(changed)
    let started = false
    for await (const chunk of ctx.llm.stream(changed)) {
      if (!started && chunk.reason?.kind === 'error') break // the route refuses the changes
      started = true
      yield chunk
    }
    if (!started) yield* next()
  }

  function* carryOut(cut, agent, signal) {
    yield* cut.chunks
    if (signal?.aborted) return // the user's Stop wins
    const source = { kind: name, form: 'notice', summary: cut.summary }
    const notice = { id: randomUUID(), role: 'user', content: [{ type: 'text', text: cut.notice }], source }
    if (cut.then === 'steer') {
      agent.steer(notice)
      if (cut.overrides) overrides.set(signal, cut.overrides)
    } else if (cut.then === 'leave') {
      lastWords.set(signal, notice)
    } else {
      agent.whenIdle().then(() => resumeInbox(agent)).catch((error) => warn(error.stack))
    }
    yield { type: 'finish', reason: cut.finish }
  }

  ctx.on(
    'llm/stream',
    (options, next) => {
      // A call with a purpose makes a title or a summary, and has no agent to steer.
      const agent = !options.purpose && options.signal && !reissued.has(options) && ctx.agents.get(options.sessionId)
      if (!agent) return next()
      const changes = overrides.get(options.signal)
      overrides.delete(options.signal)
      const upstream = changes ? askWith(changes, options, next) : next()
      return guardStream(supervisor, options, upstream, (cut) => carryOut(cut, agent, options.signal))
    },
    { global: true },
  )

  // A notice in the inbox would start another step, so this one goes straight into the history.
  ctx.on(
    'agent/turn-stopping',
    ({ agent, signal }) => {
      if (lastWords.has(signal)) agent.session.append('user/message', lastWords.get(signal), { surfaceOp: 'append' })
      lastWords.delete(signal)
    },
    { global: true },
  )

  // First in line, or the `always` retry policy would try our error again.
  ctx.on('agent/request-error', ({ failure }, next) => (failure.code === ERROR_CODE ? undefined : next()), {
    global: true,
    prepend: true,
  })
}

/** A failed turn leaves queued messages waiting. Sending the last one again wakes the agent, in order. */
function resumeInbox(agent) {
  const { nextTurn, nextStep } = agent.inbox
  const last = nextTurn.at(-1) ?? nextStep.at(-1)
  if (!last) return
  const send = nextTurn.length ? agent.followup : agent.steer
  agent.inbox.remove(last.id)
  send.call(agent, last)
}
