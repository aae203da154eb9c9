// What the examples use of Deno, so that tsc can check them. Deno has its own, whole types.
declare const Deno: {
  args: string[];
  exitCode: number;
  env: { get(name: string): string | undefined };
  stdout: { write(bytes: Uint8Array): Promise<number> };
  open(path: string): Promise<{ readable: ReadableStream<Uint8Array<ArrayBuffer>> }>;
};
