/** Marks a store whose users may all run each other's callbacks, as within one Durable Object. */
export const oneContext: unique symbol = Symbol.for("isolane.oneContext");

/**
 * Lets one caller wake another. In workerd, a request may not run another's callbacks, and one that only awaits a
 * promise is cancelled as hung. So there `post` sets a flag, which the owner's own timer picks up.
 */
export function mailbox(receive: () => void, store: object = {}): { post(): void; close(): void } {
  if (oneContext in store || globalThis.navigator?.userAgent !== "Cloudflare-Workers")
    return { post: receive, close() {} };
  let posted = false;
  const timer = setInterval(() => {
    if (!posted) return;
    posted = false;
    receive();
  }, 5);
  return {
    post() {
      posted = true;
    },
    close: () => clearInterval(timer),
  };
}
