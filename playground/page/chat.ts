import type { AgentChatOptions, CallOf, ChatControls, ChatState } from "isolane/client";
// Only the type, so none of the agent is in this bundle.
import type { assistant } from "../agent/assistant.ts";

export type Assistant = typeof assistant;
export type Options = AgentChatOptions<Assistant>;
export type Actions = ChatControls<Assistant>;
export type Chat = ChatState<Assistant> & Actions;
export type Call = CallOf<Assistant>;

export const isBusy = ({ status }: Chat): boolean => status === "running" || status === "reconnecting";
