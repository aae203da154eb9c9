/**
 * Lets one caller wake another. In workerd, a request may not run another's callbacks, and one that only awaits a
 * promise is cancelled as hung. So there `post` sets a flag, which the owner's own timer picks up.
 */
export function mailbox(receive: () => void): { post(): void; close(): void } {
  if (globalThis.navigator?.userAgent !== "Cloudflare-Workers") return { post: receive, close() {} };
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
