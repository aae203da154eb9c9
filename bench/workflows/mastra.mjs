import { workloadsWith } from "./mastra-shared.mjs";

export const { loop, fanOut, resume } = workloadsWith({});
