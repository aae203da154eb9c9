import { routeAgent, routeWorkflow } from "isolane/cloudflare";
import { admit, authorize, authorizeAnswers } from "./authorize.ts";
import { carryOver } from "./carry-over.ts";
import { unlock } from "./door.ts";
import type { Env } from "./env.ts";
import { errorReply } from "./errors.ts";
import { inspect } from "./inspector.ts";
import { answerAsStaff, waitingApprovals } from "./staff.ts";
import { welcome } from "./welcome.ts";

export { Conversation } from "./conversation.ts";
export { Guide } from "./guide.ts";

async function route(request: Request, env: Env): Promise<Response> {
  const { pathname } = new URL(request.url);
  if (pathname === "/inspector") return inspect(request, env);
  if (pathname.startsWith("/api/guides/"))
    return routeWorkflow(request, env.GUIDE, { basePath: "/api/guides", authorize, env });
  switch (`${request.method} ${pathname}`) {
    case "GET /api/welcome":
      return welcome(request, env);
    case "POST /api/unlock":
      return unlock(request, env);
    case "POST /api/carry-over":
      return carryOver(request, env, await admit(request, env));
    case "POST /api/staff/unlock":
      return unlock(request, env, "staff");
    case "GET /api/staff/approvals":
      return waitingApprovals(request, env);
    case "POST /api/staff/approvals":
      return answerAsStaff(request, env);
    default:
      return routeAgent(request, env.CONVERSATION, {
        basePath: "/api/chat",
        authorize,
        authorizeAnswers,
        env,
        socket: true,
      });
  }
}

export default { fetch: (request: Request, env: Env) => route(request, env).catch(errorReply) };
