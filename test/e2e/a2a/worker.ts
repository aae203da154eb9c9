import { play, serve } from "./scenario.ts";

export default {
  async fetch(request: Request, env, ctx) {
    if (!request.url.endsWith("/play")) return serve(request, env, ctx);
    return new Response(await play((await request.text()) || undefined).catch((error) => error.stack));
  },
};
