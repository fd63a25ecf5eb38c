// Connects OpenCode to agent-memory. `agent-memory update` rewrites this file.
import { exec } from "node:child_process"
import { setTimeout as sleep } from "node:timers/promises"

const COMMANDS = {}

// Resolves to what the hook printed, or to nothing. It never fails.
const hook = (event, payload) =>
  new Promise((resolve) => {
    const child = exec(COMMANDS[event], { timeout: 10000 }, (_, output) => resolve(output))
    child.stdin.on("error", () => {})
    child.stdin.end(JSON.stringify(payload))
  })
    .then(JSON.parse)
    .catch(() => ({}))

// Asked for before every request, so each session's is fetched once.
const notes = new Map()

// Nothing, if another copy of this plugin has added the note already.
const missingNote = async (session_id, cwd, system) => {
  if (!session_id) return
  if (!notes.has(session_id)) notes.set(session_id, hook("session.start", { session_id, cwd }))
  const { note } = await notes.get(session_id)
  if (note && !system.some((part) => (part.text ?? part).includes?.(note.split("\n")[0]))) return note
}

// The server is shared by all sessions, so it is told which one is calling.
const stamp = async (tool_name, tool_input, session_id, cwd) => {
  if (tool_name.startsWith("agent-memory_")) await hook("tool.before", { session_id, cwd, tool_name, tool_input })
}

// V2 asks the model at once, without the tools of a server that is still starting.
const toolsListed = async ({ mcp, tool }) => {
  const isComing = ({ name, status }) => name === "agent-memory" && /pending|connected/.test(status.status)
  for (const deadline = Date.now() + 6000; Date.now() < deadline; await sleep(50)) {
    if (!(await mcp.list()).data.some(isComing)) return
    if ((await tool.list()).some(({ id }) => id.startsWith("agent-memory_"))) return
  }
}

export default {
  id: "agent-memory",

  // OpenCode V1.
  server: async ({ directory }) => ({
    event: async ({ event }) => {
      if (event.type === "session.idle") await hook("session.idle", { session_id: event.properties.sessionID })
    },
    "tool.execute.before": ({ tool, sessionID }, { args }) => stamp(tool, args, sessionID, directory),
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      const note = await missingNote(sessionID, directory, system)
      if (note) system.push(note)
    },
  }),

  // OpenCode V2. V1 calls this too, with no `session`.
  async setup(context) {
    if (!context.session?.hook) return
    let started
    await context.session.hook("prompt", () => (started ??= toolsListed(context).catch(() => {})))
    const working = new Set()
    const idle = async (session_id) => {
      await hook("session.idle", { session_id })
      working.delete(session_id)
    }
    await context.session.hook("context", async ({ sessionID, system }) => {
      working.add(sessionID)
      const text = await missingNote(sessionID, context.location.directory, system)
      if (text) system.push({ type: "text", text })
    })
    await context.tool.hook("execute.before", ({ tool, input, sessionID }) =>
      stamp(tool, input, sessionID, context.location.directory),
    )
    const stop = new AbortController()
    const follow = async () => {
      for await (const event of context.event.subscribe({ signal: stop.signal }))
        if (/^session\.execution\.(succeeded|failed)$/.test(event.type)) await idle(event.data.sessionID)
    }
    follow().catch(() => {})
    // A standalone run shuts down as soon as it has answered, which can be before that event is handled.
    return async () => {
      stop.abort()
      await Promise.all([...working].map(idle))
    }
  },
}
