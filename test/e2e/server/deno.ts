import { handler } from "isolane/server";
import { memoryStore } from "isolane/session";
import { front, runner } from "./app.ts";

declare const Deno: any;

const env = { DESK: Deno.args[0] };
const handle = handler({ ...runner, ...front, store: memoryStore() });
const onListen = ({ port }: { port: number }) => console.log(port);
Deno.serve({ hostname: "127.0.0.1", port: 0, onListen }, (request: Request) => handle(request, env));
