// The DSH plugin. It carries model calls to the Python child and carries out the child's orders.
// All detection and policy are in Python.
import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { Supervisor, warn } from './child.js'
import { addCommand } from './command.js'
import { GuardedCall } from './stream.js'

export const name = 'output-loop-guard'
export const inject = ['agents', 'llm']

const ERROR_CODE = 'OUTPUT_LOOP'

const withId = (message) => ({ id: randomUUID(), ...message })

export function apply(ctx, config) {
  if (config?.enabled === false) return
  const supervisor = new Supervisor(config)
  ctx.effect(() => () => supervisor.close())
  const showRow = addCommand(ctx, supervisor)

  const ownRequests = new WeakSet()
  const turnIds = new WeakMap() // the calls of a turn share one abort signal

  /** What the child needs to know about a call. Of the conversation, it gets only what it has not had. */
  function describe(agent, options, child) {
    const { purpose, provider, model, temperature, reasoningEffort, maxTokens, tools, signal } = options
    const request = { provider, model, temperature, reasoningEffort, maxTokens, hasTools: Boolean(tools?.length) }
    const lastSent = child.lastSent.get(agent)
    if (purpose) {
      child.lastSent.set(agent, lastSent)
      return { session: agent.id, request, purpose }
    }
    if (!turnIds.has(signal)) turnIds.set(signal, randomUUID())
    const messages = options.messages.slice(options.messages.findLastIndex(({ id }) => id === lastSent) + 1)
    child.lastSent.set(agent, options.messages.at(-1)?.id)
    return { session: agent.id, request, turn: turnIds.get(signal), messages }
  }

  function guard(agent, options, next) {
    const recorded = [] // messages that entered the history after DSH had built this request
    return new GuardedCall(supervisor, {
      describe: (child) => describe(agent, options, child),

      // The changes are made here and not in `agent/request`, whose changes are saved with the session.
      async ask({ messages, changes, waitMs }) {
        if (waitMs) await sleep(waitMs, undefined, { signal: options.signal })
        const request = { ...options, ...changes, messages: [...options.messages, ...recorded, ...messages.map(withId)] }
        ownRequests.add(request)
        return ctx.llm.stream(request)
      },

      act({ trips, record, steer }) {
        for (const { row } of trips ?? []) showRow(agent, row)
        if (record) {
          recorded.push(withId(record))
          agent.session.append('user/message', recorded.at(-1), { surfaceOp: 'append' })
        }
        if (steer && !options.signal.aborted) agent.steer(withId(steer)) // the user's Stop wins
      },
    }).run(next)
  }

  ctx.on(
    'llm/stream',
    (options, next) => {
      // Other side calls, such as the one for a title, never enter the history.
      const watched = options.purpose ? options.purpose === 'compaction' : options.signal
      const agent = watched && !ownRequests.has(options) && ctx.agents.get(options.sessionId)
      return agent ? guard(agent, options, next) : next()
    },
    { global: true },
  )

  // First in line, or the `always` retry policy would try our error again.
  ctx.on(
    'agent/request-error',
    ({ agent, failure }, next) => {
      if (failure.code !== ERROR_CODE) return next()
      agent
        .whenIdle()
        .then(() => resumeInbox(agent))
        .catch((error) => warn(error.stack))
    },
    { global: true, prepend: true },
  )

  ctx.on('agent/disposed', ({ agent }) => supervisor.forget(agent), { global: true })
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
