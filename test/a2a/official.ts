import { AgentCard, formatSSEEvent, Message, SendMessageRequest, StreamResponse } from "@a2a-js/sdk";
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from "@a2a-js/sdk/client";
import { LegacyJsonRpcTransportHandler } from "@a2a-js/sdk/compat/v0_3/server";
import {
  DefaultRequestHandler,
  InMemoryTaskStore,
  JsonRpcTransportHandler,
  ServerCallContext,
} from "@a2a-js/sdk/server";

export const ORIGIN = "https://agent.test";

/** The official SDK's client, over `serve` or else the network. */
export function officialClient(serve: (request: Request) => Promise<Response> = fetch, user = "ann", url = ORIGIN) {
  const fetchImpl = (to, init) => serve(new Request(to, { ...init, headers: { ...init?.headers, "x-user": user } }));
  const cardResolver = new DefaultAgentCardResolver({ fetchImpl });
  return new ClientFactory({ transports: [new JsonRpcTransportFactory({ fetchImpl })], cardResolver }).createFromUrl(
    url,
  );
}

export function say(content: string | object[], fields = {}, configuration?: object) {
  const parts = typeof content === "string" ? [{ text: content }] : content;
  const message = { messageId: crypto.randomUUID(), role: "ROLE_USER", parts, ...fields };
  return SendMessageRequest.fromJSON({ message, configuration });
}

/** What an executor of `officialServer` works with. */
export interface Turn {
  message: any;
  status(state: string, said?: string | object[]): void;
  artifact(parts: object[], append?: boolean): void;
  reply(text: string): void;
  canceled: Promise<void>;
}

/** The official SDK's server, with `work` as its executor. */
export function officialServer(work: (turn: Turn) => unknown, { streaming = true, url = ORIGIN, legacy = false } = {}) {
  const card = AgentCard.fromJSON({
    name: "Official",
    description: "A test agent.",
    version: "1",
    supportedInterfaces: [{ url: `${url}/rpc`, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
    capabilities: { streaming },
  });
  const received: any[] = [];
  const requests: { method: string; headers: Headers }[] = [];
  const cancels = new Map<string, () => void>();

  async function execute({ userMessage, taskId, contextId, task }, bus) {
    const publish = (json: object) => {
      const { $case, value } = StreamResponse.fromJSON(json).payload;
      bus.publish({ kind: $case, data: value });
    };
    const from = (said) => ({
      messageId: crypto.randomUUID(),
      role: "ROLE_AGENT",
      contextId,
      parts: typeof said === "string" ? [{ text: said }] : said,
    });
    let begun = false;
    const update = (json: object) => {
      if (!begun && task) bus.publish({ kind: "task", data: task });
      else if (!begun) publish({ task: { id: taskId, contextId, status: { state: "TASK_STATE_SUBMITTED" } } });
      begun = true;
      publish(json);
    };
    const status = (state: string, said?) =>
      update({
        statusUpdate: { taskId, contextId, status: { state: `TASK_STATE_${state}`, message: said && from(said) } },
      });
    const canceled = new Promise<void>((resolve) =>
      cancels.set(taskId, () => {
        status("CANCELED");
        resolve();
      }),
    );
    const message = Message.toJSON(userMessage);
    received.push(message);
    await work({
      message,
      status,
      canceled,
      artifact: (parts, append) =>
        update({ artifactUpdate: { taskId, contextId, artifact: { artifactId: "a", parts }, append } }),
      reply: (text) => publish({ message: from(text) }),
    });
    bus.finished();
  }

  const executor = { execute, cancelTask: async (taskId: string) => cancels.get(taskId)?.() };
  const Transport = legacy ? LegacyJsonRpcTransportHandler : JsonRpcTransportHandler;
  const { name, description, version, capabilities } = card;
  const modes = { defaultInputModes: ["text"], defaultOutputModes: ["text"], skills: [] };
  const legacyCard = {
    name,
    description,
    version,
    capabilities,
    ...modes,
    url: `${url}/rpc`,
    protocolVersion: "0.3.0",
  };
  const rpc = new Transport(new DefaultRequestHandler(card, new InMemoryTaskStore(), executor as any));
  async function handle(request: Request): Promise<Response> {
    if (request.method === "GET") return Response.json(legacy ? legacyCard : AgentCard.toJSON(card));
    const call: any = await request.json();
    requests.push({ method: call.method, headers: request.headers });
    const answer: any = await rpc.handle(call, new ServerCallContext({ requestedVersion: "1.0" }));
    if (!answer.next) return Response.json(answer);
    const body = new ReadableStream({
      async pull(controller) {
        const { done, value } = await answer.next();
        if (done) controller.close();
        else controller.enqueue(new TextEncoder().encode(formatSSEEvent(value)));
      },
    });
    return new Response(body, { headers: { "content-type": "text/event-stream" } });
  }
  const methods = () => requests.map(({ method }) => method);
  return {
    handle,
    received,
    requests,
    methods,
    fetch: (to: string, init: RequestInit) => handle(new Request(to, init)),
  };
}
