import { AgentError, type Model, type ModelRequest } from "../core/index.ts";
import type { historyWriter } from "../provider/index.ts";
import { TEMPLATE_ERRORS, TemplateFitter, type TemplateRules, templateRulesOf } from "./chat-template.ts";
import { factsAbout, type ModelFacts } from "./models.ts";
import type { Quirks } from "./servers.ts";

/** The model and the server that requests are written for. A run has a copy, which its refusals add to. */
export interface Target {
  readonly model: string;
  readonly quirks: Quirks;
  readonly origin: string;
  facts: ModelFacts;
  /** Set if the history goes through an open model's chat template. */
  template: TemplateFitter | undefined;
  /** Made with the first request, and again when the template changes. */
  writeHistory?: ReturnType<typeof historyWriter>;
}

/** Gives the target of a request's run. */
export type TargetOf = (request: Pick<ModelRequest, "context">) => Target;

export function targetsFor(model: string, quirks: Quirks, origin: string): TargetOf {
  const listed = factsAbout(model);
  // A gateway may pass a chat request on to Responses, where tools and reasoning go together.
  const facts = quirks.openai ? listed : { ...listed, chatToolsNeedNoReasoning: false };
  const rules = templateRulesOf(model, quirks);
  const create = (): Target => ({ model, quirks, origin, facts, template: rules && new TemplateFitter(rules) });
  // A model may be called by hand, outside any run.
  return ({ context }) => context?.scope?.state(create, create) ?? create();
}

export function wrongAdapter(model: string, reason: string): AgentError {
  return new AgentError("config", `Use openaiResponses("${model}") in place of openaiChat: ${reason}`);
}

/** Adds to `target` what an error shows about its model. True if the next request will differ. */
function learn(target: Target, { message }: AgentError): boolean {
  if (/function tools with reasoning/i.test(message) && !target.facts.chatToolsNeedNoReasoning) {
    target.facts = { ...target.facts, chatToolsNeedNoReasoning: true };
    return true;
  }
  const known: TemplateRules | undefined = target.template?.rules;
  const rule = TEMPLATE_ERRORS.find(([, words]) => words.test(message))?.[0];
  if (!rule || known?.[rule]) return false;
  // With no template so far, the turns did not alternate, and that may be all that is wrong.
  target.template = new TemplateFitter(!known && rule === "noToolRole" ? {} : { ...known, [rule]: true });
  target.writeHistory = undefined;
  return true;
}

/**
 * Asks again when a refusal gives away what the model's name did not, as with an Azure deployment or a local alias.
 * Each fact is learnt once in a run, which bounds the tries.
 */
export function learningFromRefusals<App>(model: Model<App>, targetOf: TargetOf): Model<App> {
  const generate: Model<App>["generate"] = async (request, emit) => {
    while (true) {
      try {
        return await model.generate(request, emit);
      } catch (error) {
        if (!(error instanceof AgentError) || error.httpStatus === undefined) throw error;
        if (request.context?.scope && learn(targetOf(request), error))
          emit({ type: "retry", error: { code: error.code, message: error.message }, delayMs: 0 });
        else if (/(use|only supported in) \/?v1\/responses/i.test(error.message))
          throw wrongAdapter(model.id, error.message);
        else throw error;
      }
    }
  };
  return Object.freeze({ ...model, generate });
}
