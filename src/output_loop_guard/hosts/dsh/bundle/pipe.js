// A worker thread that owns the Python child's pipes, so that DSH's own thread can wait for a line without its event
// loop. It passes each line on, and raises a shared counter that the waiting thread sleeps on.
import { spawn } from 'node:child_process'
import { homedir } from 'node:os'
import { createInterface } from 'node:readline'
import { workerData } from 'node:worker_threads'

const { command, port, counter } = workerData

function post(message) {
  port.postMessage(message)
  Atomics.add(counter, 0, 1)
  Atomics.notify(counter, 0)
}

try {
  const [program, ...args] = command
  // Not in the user's project, where a file could pass for the program or for a module.
  const options = { cwd: homedir(), stdio: ['pipe', 'pipe', 'inherit'], windowsHide: true }
  const child = spawn(program, [...args, 'dsh', 'child'], options)
  child.on('error', (error) => post({ failure: `could not start (${error.message})` }))
  child.on('close', (code, signal) => {
    post({ failure: `ended (${signal ?? `exit status ${code}`})` })
    port.close()
  })
  child.stdin.on('error', () => {}) // a broken pipe is reported by 'close'
  createInterface({ input: child.stdout }).on('line', (line) => post({ line }))
  port.on('message', ({ line, exitMs }) => {
    if (line) return child.stdin.write(line + '\n')
    child.stdin.end()
    setTimeout(() => child.kill('SIGKILL'), exitMs).unref()
  })
} catch (error) {
  post({ failure: `could not start (${error.message})` })
}
