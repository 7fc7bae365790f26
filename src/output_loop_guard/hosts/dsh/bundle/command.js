// The `/loop-guard` command. A command's result is also the one kind of row that a plugin can put in the chat without
// the model seeing it, so a trip is shown by running the command.
import { warn } from './child.js'

const NAME = 'loop-guard'
const MAX_LINES = 50 // the journal has the trips of a longer turn

/** Registers the command where the profile has commands. Returns `showRow(agent, text)`. */
export function addCommand(ctx, supervisor) {
  const rows = new WeakMap() // from the abort signal of a run that we started to its text
  const waiting = new WeakMap() // from an agent to the lines of its next row
  let commands

  async function handler({ agent, signal }) {
    if (rows.has(signal)) return { kind: 'success', text: rows.get(signal) }
    const status = (await supervisor.connect())?.ask({ op: 'status', session: agent.id })
    if (status?.text) return { kind: 'success', text: status.text }
    return { kind: 'error', text: `Not guarding: ${status?.error ?? supervisor.trouble}` }
  }

  ctx.inject(['commands'], (scope) => {
    commands = scope.commands
    commands.register({ name: NAME, description: 'Show what the loop guard has done in this session', handler })
    scope.effect(() => () => (commands = undefined))
  })

  // The web UI folds away a row that is added during a turn, so the rows wait for its end.
  ctx.on(
    'agent/status',
    ({ agent, status }) => {
      if (status !== 'idle' || !waiting.has(agent)) return
      const { signal } = new AbortController()
      rows.set(signal, waiting.get(agent).join('\n'))
      waiting.delete(agent)
      commands
        ?.execute(agent, `/${NAME}`, [], signal)
        .catch((error) => warn(`a trip was not shown in the chat: ${error.message}`))
    },
    { global: true, prepend: true },
  )

  return (agent, text) => waiting.set(agent, [...(waiting.get(agent) ?? []), text].slice(-MAX_LINES))
}
