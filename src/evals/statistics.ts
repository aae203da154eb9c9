import type { Estimate } from "./types.ts";

/** The normal distribution's 97.5th percentile. */
const Z = 1.959964;

/** Equal values give exactly that value, and 27 passes of 30 exactly 0.9, so that a test can compare them. */
export function meanOf(values: readonly number[]): number {
  const [first = 0] = values;
  if (values.every((value) => value === first)) return first;
  return values.reduce((sum, value) => sum + value) / values.length;
}

function varianceOf(values: readonly number[]): number {
  const mean = meanOf(values);
  return meanOf(values.map((value) => (value - mean) ** 2));
}

/**
 * The mean of independent scores, with Wilson's interval, extended to graded scores.
 *
 * Each bound asks how far the mean could move if cases at that end of the scale were commoner than the sample shows,
 * and uses the variance that the scores would then have. For scores of 0 and 1 that is exactly Wilson's interval.
 * Unlike Student's, it keeps its width when every score is the same, or when a rare bad case was not drawn.
 */
export function estimateMean(scores: readonly number[]): Estimate {
  if (scores.length === 0) return { mean: 0, low: 0, high: 1 };
  const mean = meanOf(scores);
  const variance = varianceOf(scores);
  const top = scores.reduce((highest, score) => Math.max(highest, score), 1);
  return {
    mean,
    low: Math.max(0, mean - margin(scores.length, variance, mean)),
    high: Math.min(top, mean + margin(scores.length, variance, top - mean)),
  };
}

/** The positive root x of (n + Z²)x² − Z²(distance − variance / distance)x − Z²·variance = 0. */
function margin(count: number, variance: number, distanceToEnd: number): number {
  if (distanceToEnd <= 0) return 0;
  const a = count + Z ** 2;
  const b = Z ** 2 * (distanceToEnd - variance / distanceToEnd);
  return (b + Math.sqrt(b ** 2 + 4 * a * Z ** 2 * variance)) / (2 * a);
}

/**
 * The mean of paired differences, with Bonett and Price's interval, extended to graded scores.
 *
 * It adds one made-up gain and one made-up loss, each as large as the largest change seen, so that a few cases which
 * happen to move the same way do not pass for a trend. Student's t in place of Z does the same for small sets.
 */
export function estimateDifference(differences: readonly number[]): Estimate {
  const mean = meanOf(differences);
  const largest = differences.reduce((most, each) => Math.max(most, Math.abs(each)), 0) || 1;
  const padded = [...differences, largest, -largest];
  const centre = meanOf(padded);
  const halfWidth = studentT(padded.length - 1) * Math.sqrt(varianceOf(padded) / padded.length);
  const limit = Math.max(1, largest);
  return {
    mean,
    low: Math.max(-limit, Math.min(mean, centre - halfWidth)),
    high: Math.min(limit, Math.max(mean, centre + halfWidth)),
  };
}

/** The 97.5th percentile of Student's t, by the Cornish-Fisher series. It is within 1% from 2 degrees of freedom on. */
function studentT(degrees: number): number {
  return Z + 2.372272 / degrees + 2.822499 / degrees ** 2 + 2.55585 / degrees ** 3 + 1.589534 / degrees ** 4;
}
