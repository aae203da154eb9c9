// What the model says in each workload. A workload is a list of conversations, and a conversation a list of replies.

const WORDS = ["The ", "quick ", "brown ", "fox ", "jumps ", "over ", "a ", '"lazy" ', "dog.\n"];
const words = (count) => Array.from({ length: count }, (_, at) => WORDS[at % WORDS.length]);
const prose = (length) =>
  words(length / 4)
    .join("")
    .slice(0, length);
const KILOBYTE = prose(1024);

/** The tool's result. It begins with its input, so that a result given to the wrong call shows. */
export const resultOf = ({ text }) => `${text.slice(0, 24)}|${KILOBYTE}`.slice(0, 1024);

const call = (id, text = `about ${id}`) => ({ id: `call_${id}`, input: { text } });
const answer = (id) => ({ pieces: [...words(9), `Done ${id}.`] });

function steps(count) {
  const turn = (_, step) => ({ calls: [0, 1, 2, 3].map((at) => call(`${step}_${at}`)) });
  return [[...Array.from({ length: count }, turn), answer(0)]];
}

/** `limit` is the most CPU time that isolane may take, as a multiple of the floor's. */
export const workloads = {
  text: { title: "one reply of 20,000 pieces", limit: 1.4, script: (scale) => [[{ pieces: words(20_000 * scale) }]] },
  arguments: {
    title: "200 KB of tool arguments",
    limit: 1.4,
    script: (scale) => [[{ calls: [call(0, prose(200_000 * scale))] }, answer(0)]],
  },
  steps50: { title: "50 steps of 4 calls", limit: 1.2, script: (scale) => steps(50 * scale) },
  steps200: { title: "200 steps of 4 calls", limit: 0.9, script: (scale) => steps(200 * scale) },
  concurrent: {
    title: "1,000 conversations at once",
    limit: 3,
    script: (scale) => Array.from({ length: 1000 * scale }, (_, id) => [{ calls: [call(id)] }, answer(id)]),
  },
};
