import { workflowHandler } from "isolane/server";
import { memoryStore, timerScheduler } from "isolane/session";
import { front, runner } from "./app.ts";

declare const Deno: any;

const handle = workflowHandler({
  ...runner(() => Deno.args[0]),
  ...front,
  store: memoryStore(),
  scheduler: timerScheduler(),
});
const onListen = ({ port }: { port: number }) => console.log(port);
Deno.serve({ hostname: "127.0.0.1", port: 0, onListen }, (request: Request) => handle(request));
