import type { Json, JsonObject } from "../core/types/messages.ts";
import { isString } from "../core/util/check.ts";
import { isList, isObject } from "../core/util/json.ts";
import { holdsSchemas, keepKeywords, mapSubschemas, resolveRef, type SchemaNode, withDescribed } from "./schema.ts";

// A provider refuses a whole request for one tool's schema. So each is rewritten into the JSON Schema 2020-12 that they
// all take. That may be looser than the original, against which a call is still validated.

/** Where a provider's rules for tools' schemas depart from the common ones. */
export interface SchemaDialect {
  /** It takes `anyOf`, `oneOf` and `allOf` at the root. */
  readonly rootUnions?: boolean;
  /** The names that it allows for the root's properties. */
  readonly propertyNames?: RegExp;
  /** It allows only `description` and `default` beside a `$ref`. */
  readonly bareRefs?: boolean;
}

/** The state of one schema's conversion. */
interface Conversion {
  readonly root: SchemaNode;
  readonly dialect: SchemaDialect;
  /** The targets of references that point outside `$defs`, by reference. They are copied there. */
  readonly copies: Map<string, SchemaNode>;
  dangling?: boolean;
}

const TYPE = /^(object|array|string|number|integer|boolean|null)$/;
const isNames = (value: Json): boolean => isList(value) && value.every(isString);
const copyName = (index: number): string => `_ref${index}`;

/** OpenAI compiles patterns with Python's `re`, which has no `\p{…}`, `\u{…}` or `(?<name>…)`. */
function isPortablePattern(pattern: Json): boolean {
  try {
    return isString(pattern) && !/\\[pPu]\{|\(\?<\w/.test(pattern) && Boolean(new RegExp(pattern));
  } catch {
    return false;
  }
}

function isWellFormed(key: string, value: Json): boolean {
  if (key === "type")
    return [value].flat().length > 0 && [value].flat().every((type) => isString(type) && TYPE.test(type));
  if (key === "required") return isNames(value);
  if (key === "pattern") return isPortablePattern(value);
  if (key === "enum" || key === "examples") return isList(value) && value.length > 0;
  if (/^(description|title|format)$/.test(key)) return isString(value);
  if (/^(uniqueItems|deprecated|readOnly|writeOnly)$/.test(key)) return typeof value === "boolean";
  if (/^(minimum|maximum|exclusiveM..imum|multipleOf)$/.test(key)) return typeof value === "number";
  if (/^m(in|ax)(Length|Items|Properties)$/.test(key)) return Number.isInteger(value) && (value as number) >= 0;
  return holdsSchemas(key, value) ?? true;
}

/** Rewrites the forms of drafts 4 to 7 that 2020-12 forbids, and drops keywords that are `null` for "not set". */
function modernised(node: SchemaNode): SchemaNode {
  const schema = Object.fromEntries(
    Object.entries(node).filter(([key, value]) => value !== null || key === "const" || key === "default"),
  );
  if (isList(schema.items)) {
    const { items, additionalItems } = schema;
    Object.assign(schema, { prefixItems: items, items: additionalItems, additionalItems: undefined });
  }
  for (const [flag, bound] of [
    ["exclusiveMinimum", "minimum"],
    ["exclusiveMaximum", "maximum"],
  ] as const) {
    if (schema[flag] === true) Object.assign(schema, { [flag]: schema[bound], [bound]: undefined });
    else if (schema[flag] === false) schema[flag] = undefined;
  }
  return schema;
}

/** Spells out what a type leaves implied, and drops the keywords of other types, which have no effect. */
function completed(node: SchemaNode, isRoot: boolean): SchemaNode {
  const schema = { ...node };
  if (isList(node.type)) schema.type = [...new Set(node.type)];
  if (isList(node.required)) schema.required = [...new Set(node.required)];
  if (!node.type) return schema;
  const types = [node.type].flat();

  if (!types.includes("array")) schema.items = undefined;
  else if (!isObject(node.items)) {
    schema.items = {};
    if (node.items === false) schema.maxItems ??= isList(node.prefixItems) ? node.prefixItems.length : 0;
  }

  if (!types.includes("object")) return { ...schema, properties: undefined, required: undefined };
  const properties = (node.properties ?? {}) as JsonObject;
  const undeclared = ((schema.required ?? []) as string[]).filter((name) => !Object.hasOwn(properties, name));
  schema.properties = { ...properties, ...Object.fromEntries(undeclared.map((name) => [name, {}])) };
  // Servers that build a grammar read an empty `properties` as "no keys at all".
  if (!node.properties && !isRoot) schema.additionalProperties ??= true;
  return schema;
}

/** A reference that still holds once the schema around its target has been rewritten. */
function stableRef(ref: string, conversion: Conversion): string {
  const { root, copies } = conversion;
  const target = resolveRef(root, ref);
  if (target === undefined) {
    const byName = ref.startsWith("#") ? `"$anchor":${JSON.stringify(ref.slice(1))}` : `"$id":${JSON.stringify(ref)}`;
    conversion.dangling ||= !JSON.stringify(root).includes(byName);
    return ref;
  }
  if (/^#(\/(\$defs|definitions)\/[^/]+)?$/.test(ref)) return ref;
  copies.set(ref, target);
  return `#/$defs/${copyName([...copies.keys()].indexOf(ref))}`;
}

function convert(node: SchemaNode, conversion: Conversion, isRoot = false): SchemaNode {
  if (!isObject(node)) return node === false ? { not: {} } : withDescribed({}, node === true ? {} : { is: node });
  let schema = completed(keepKeywords(modernised(node), isWellFormed), isRoot);
  if (schema.$ref !== undefined) {
    schema = { ...schema, $ref: stableRef(String(schema.$ref), conversion) };
    if (conversion.dialect.bareRefs) schema = keepKeywords(schema, (key) => /^(\$ref|description|default)$/.test(key));
  }
  return mapSubschemas(schema, (child) => convert(child, conversion));
}

const listOf = (value: Json | undefined): SchemaNode[] => (isList(value) ? value.filter(isObject) : []) as SchemaNode[];
const requiredOf = ({ required }: SchemaNode): string[] =>
  required && isNames(required) ? (required as string[]) : [];
const propertiesOf = ({ properties }: SchemaNode): [string, Json][] =>
  Object.entries(isObject(properties) ? (properties as JsonObject) : {});

/** One object with the properties of all of a schema's branches. It requires what every alternative requires. */
function flattened(node: SchemaNode, root: SchemaNode, done: Map<SchemaNode, SchemaNode>): SchemaNode {
  // Each branch is flattened once, however many references lead to it. One that leads back into itself adds nothing.
  done.set(node, {});
  const flatten = (child: SchemaNode): SchemaNode => {
    if (!done.has(child)) done.set(child, flattened(child, root, done));
    return done.get(child) as SchemaNode;
  };
  const { $ref, allOf, anyOf, oneOf, ...own } = node;
  const parts = [own, ...listOf([resolveRef(root, $ref) as Json, ...listOf(allOf)] as Json[]).map(flatten)];
  const unions = [anyOf, oneOf].map((branches) => listOf(branches).map(flatten));

  const variants = new Map<string, Map<string, Json>>();
  for (const [name, schema] of unions.flat().flatMap(propertiesOf))
    variants.set(name, (variants.get(name) ?? new Map()).set(JSON.stringify(schema), schema));
  const properties = new Map<string, Json>();
  for (const [name, found] of variants)
    properties.set(name, found.size > 1 ? { anyOf: [...found.values()] } : ([...found.values()][0] as Json));
  for (const [name, schema] of parts.flatMap(propertiesOf).reverse()) properties.set(name, schema);

  const shared = unions.flatMap(([first = {}, ...rest]) =>
    requiredOf(first).filter((name) => rest.every((branch) => requiredOf(branch).includes(name))),
  );
  const required = [...new Set([...parts.flatMap(requiredOf), ...shared])];
  const ordered = [...parts.flatMap(propertiesOf), ...properties].map(([name]) => [name, properties.get(name)]);
  return { ...own, properties: Object.fromEntries(ordered), required: required.length > 0 ? required : undefined };
}

/** The root as a plain object. The rules that this cannot express move into its description. */
function plainRoot(root: SchemaNode, { rootUnions }: SchemaDialect): SchemaNode {
  const { anyOf, oneOf, allOf, $ref } = root;
  const isPlain = $ref === undefined && (rootUnions || (anyOf ?? oneOf ?? allOf) === undefined);
  const schema = isPlain ? root : withDescribed(flattened(root, root, new Map()), { anyOf, oneOf, allOf });
  return keepKeywords({ ...schema, type: "object" }, (key) => !/^(enum|const|not)$/.test(key));
}

/** Properties whose names are refused move into the description, so that the model can still write them. */
function withLegalNames(schema: SchemaNode, legal: RegExp | undefined): SchemaNode {
  const isLegal = (name: string): boolean => legal?.test(name) ?? true;
  const moved = propertiesOf(schema).filter(([name]) => !isLegal(name));
  if (moved.length === 0) return schema;
  const kept = {
    ...schema,
    properties: Object.fromEntries(propertiesOf(schema).filter(([name]) => isLegal(name))),
    required: requiredOf(schema).filter(isLegal),
    additionalProperties: true,
  };
  const required = requiredOf(schema).filter((name) => !isLegal(name));
  return withDescribed(kept, { furtherProperties: Object.fromEntries(moved), required });
}

/** A tool's schema as the provider takes it, or `undefined` if a reference in it leads nowhere. */
export function fitToolSchema(root: JsonObject, dialect: SchemaDialect): JsonObject | undefined {
  const conversion: Conversion = { root, dialect, copies: new Map() };
  if (root.$ref !== undefined) stableRef(String(root.$ref), conversion);
  const schema = { ...withLegalNames(convert(plainRoot(root, dialect), conversion, true), dialect.propertyNames) };
  // Converting a copy may add further ones, which this loop then reaches.
  let index = 0;
  for (const target of conversion.copies.values())
    schema.$defs = { ...(schema.$defs as JsonObject), [copyName(index++)]: convert(target, conversion) as JsonObject };
  return conversion.dangling ? undefined : JSON.parse(JSON.stringify(schema));
}
