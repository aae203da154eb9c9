// The fault table alone. It takes the flags of run.mjs.
process.argv.push("--only=faults");
await import("./run.mjs");
