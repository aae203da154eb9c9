// The page needs these too, so they stand apart from the tools, which it does not load.

/** Tool calls in flight at once. The rest queue. */
export const CONCURRENCY = 3;

export const NEEDS_APPROVAL: readonly string[] = ["book_hotel", "refund"];

/** Of those, the ones that a visitor may not approve. */
export const STAFF_APPROVES: readonly string[] = ["refund"];

/** Tools that change something in the world, which taking back a message does not undo. */
export const HAS_EFFECTS: readonly string[] = ["book_hotel", "refund"];
