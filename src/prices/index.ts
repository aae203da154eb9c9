export { type PricedOptions, priced } from "./priced.ts";
