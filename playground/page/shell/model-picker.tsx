import type { Account } from "../../agent/providers.ts";
import type { Welcome } from "../../worker/welcome.ts";
import { BROWSER_DEMO, OWN_KEY } from "./places.ts";

interface Props {
  models: Welcome["models"];
  account: Account | undefined;
  value: string;
  onChange: (model: string) => void;
}

export function ModelPicker({ models, account, value, onChange }: Props) {
  return (
    <select aria-label="Model" value={value} onChange={(event) => onChange(event.target.value)}>
      <optgroup label="On the server">
        {models.length === 0 && <option value="">Server (closed)</option>}
        {models.map(({ id, label }) => (
          <option key={id} value={id}>
            {label}
          </option>
        ))}
      </optgroup>
      <optgroup label="In this browser">
        <option value={BROWSER_DEMO}>Demo model, no server</option>
        <option value={OWN_KEY}>{account ? `${account.model} (your key)` : "Your own key…"}</option>
      </optgroup>
    </select>
  );
}
