import DOMPurify from "dompurify";
import { Marked } from "marked";
import { memo } from "react";

const escaped = (text: string): string => text.replace(/[&<>"']/g, (sign) => `&#${sign.charCodeAt(0)};`);

const marked = new Marked({
  breaks: true,
  // One tilde is how people write a range, as in "5~10". `false` leaves two to marked.
  tokenizer: { del: (text) => (text.startsWith("~~") ? false : undefined) },
  renderer: {
    html: ({ text }) => escaped(text),
    // marked leaves the text inside a tag such as <code> raw.
    text: (token) => "escaped" in token && !!token.escaped && escaped(token.text),
    // Loading an image would tell its host whatever the model put in the URL.
    image: ({ href, text }) => `<a href="${escaped(href)}">Image: ${escaped(text || href)}</a>`,
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
  },
});

const allowed = {
  ALLOWED_TAGS:
    "p br hr h1 h2 h3 h4 h5 h6 strong em del code pre blockquote ul ol li a table thead tbody tr th td".split(" "),
  ALLOWED_ATTR: ["href", "title", "align", "start"],
  ADD_URI_SAFE_ATTR: ["align", "start"],
  ALLOWED_URI_REGEXP: /^(https?|mailto):/i,
  ALLOW_DATA_ATTR: false,
  ALLOW_ARIA_ATTR: false,
};

DOMPurify.addHook("afterSanitizeAttributes", (node) => {
  // These scroll sideways, which a keyboard can do only with focus.
  if (node.tagName === "PRE" || node.tagName === "TABLE") node.setAttribute("tabindex", "0");
  if (node.tagName !== "A") return;
  node.setAttribute("target", "_blank");
  node.setAttribute("rel", "noopener noreferrer");
});

const Block = memo(({ html }: { html: string }) => (
  // biome-ignore lint/security/noDangerouslySetInnerHtml: sanitised on this line
  <div dangerouslySetInnerHTML={{ __html: DOMPurify.sanitize(html, allowed) }} />
));

/** Block by block, so that streaming redraws only the last one, and a selection in the others survives. */
export const Markdown = memo(({ text }: { text: string }) => (
  <div className="markdown">
    {marked.lexer(text).map((token, at) => {
      const html = marked.parser([token]);
      // biome-ignore lint/suspicious/noArrayIndexKey: blocks are only ever added at the end
      return html && <Block key={at} html={html} />;
    })}
  </div>
));
