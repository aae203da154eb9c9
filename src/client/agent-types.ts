import type { ToolResult } from "../core/tools/returned.ts";
import type { Agent } from "../core/types/agent.ts";
import type { Json, ToolMessage } from "../core/types/messages.ts";
import type { Schema, Tool, ToolTypes } from "../core/types/tools.ts";
import type { ChatCall, PageTool } from "./types.ts";

/** An agent with any app, which no `Agent<App>` stands for. */
export type SomeAgent = Readonly<Record<keyof Agent, (...args: never) => unknown>>;

/** Keeps an overload for calls that name an agent: with no type argument, nothing fits it. */
export type IfNamed<A, Options> = [A] extends [never] ? never : NoInfer<Options>;

/** `toString` is here since a type whose fields are all optional would also refuse a value that has none of them. */
type Lacks<Key extends string> = { readonly [Name in Key]?: undefined } & { toString(): string };

/**
 * Keeps an agent from the overload that takes an app, which would let a wrong page tool through. It asks what `App & {}`
 * lacks, since the compiler can answer that for a generic `App` too.
 */
export type UnlessAgent<App> = [App & {}] extends [Lacks<"resume"> | Lacks<"with">] ? unknown : never;

export type AppOf<A> = A extends Agent<infer App, infer _Output> ? App : unknown;

export type OutputOf<A> = A extends Agent<infer _App, infer Output> ? AsJson<Output> : Json;

/** `unknown` for an agent whose tools' names are not known, such as one annotated as `Agent<App>`. */
type ToolsOf<A> =
  A extends Agent<infer _App, infer _Output, infer Tools> ? (string extends keyof Tools ? unknown : Tools) : unknown;

type ToolName<A> = {
  [Name in keyof ToolsOf<A>]-?: ToolsOf<A>[Name] extends undefined ? never : Name;
}[keyof ToolsOf<A>] &
  string;

type ToolNamed<A, Name> = NonNullable<ToolsOf<A>[Name & keyof ToolsOf<A>]>;

type TypesOf<T> =
  T extends Tool<infer _Input, infer _App, infer Types> ? (Types extends ToolTypes ? Types : ToolTypes) : ToolTypes;

/** A page sees the input as the model wrote it. Only a schema that does not say how that looks gives its output. */
type InputOf<T> = AsJson<
  unknown extends TypesOf<T>["written"]
    ? T extends { readonly input: Schema<infer Input> }
      ? Input
      : unknown
    : TypesOf<T>["written"]
>;

type DataIn<Returned> = Returned extends ToolResult<infer Data> ? (unknown extends Data ? never : Data) : never;

type DataOf<T, Data = DataIn<Awaited<TypesOf<T>["returned"]>>> = [Data] extends [never] ? Json : AsJson<Data>;

/** A value after a trip through JSON: a `Date` is a string, for one. */
type AsJson<T> = unknown extends T
  ? Json
  : T extends Json | undefined
    ? T
    : T extends { toJSON(): infer Written }
      ? Written
      : T extends bigint
        ? string
        : T extends (...args: never) => unknown
          ? never
          : { [Key in keyof T]: AsJson<T[Key]> };

/** A value of which only the start has arrived: any field may be missing, and any string cut short. */
export type DeepPartial<T> = Json extends T
  ? Json
  : T extends string
    ? string
    : T extends readonly (infer Item)[]
      ? readonly DeepPartial<Item>[]
      : T extends object
        ? string extends keyof T
          ? { readonly [Key in keyof T]: DeepPartial<T[Key]> }
          : { readonly [Key in keyof T]?: DeepPartial<T[Key]> }
        : T;

type TypedCall<Name, T> = Pick<ChatCall, "id" | "startedAt"> & {
  readonly name: Name;
  readonly partial?: DeepPartial<InputOf<T>>;
  readonly progress?: AsJson<TypesOf<T>["progress"]>;
  readonly result?: Omit<ToolMessage, "data"> & { readonly data?: DataOf<T> };
} & (
    | { readonly state: "streaming"; readonly input: string }
    | { readonly state: Exclude<ChatCall["state"], "streaming">; readonly input: InputOf<T> }
  );

/**
 * A call of one of an agent's tools, with its input, progress and data typed. `name` tells the tools apart.
 *
 * @example
 * function WeatherCard({ call }: { call: CallOf<typeof assistant, "weather"> }) {
 *   return <h3>{call.partial?.city}</h3>;
 * }
 */
export type CallOf<A, Name extends ToolName<A> = ToolName<A>> = [ToolName<A>] extends [never]
  ? ChatCall
  : { [Each in Name]: TypedCall<Each, ToolNamed<A, Each>> }[Name];

export type PageToolsOf<A> = [ToolName<A>] extends [never]
  ? Readonly<Record<string, PageTool | undefined>>
  : {
      readonly [Name in ToolName<A>]?: (input: InputOf<ToolNamed<A, Name>>, ctx: Parameters<PageTool>[1]) => unknown;
    };
