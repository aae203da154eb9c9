// The page draws its timeline from these, so they stand apart from the tools, which it does not load.

/** Tool calls in flight at once. The rest queue. */
export const CONCURRENCY = 3;

export const NEEDS_APPROVAL: readonly string[] = ["book_hotel"];
