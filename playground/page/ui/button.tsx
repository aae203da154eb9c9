import type { ComponentProps, MouseEvent } from "react";
import { Icon, type IconName } from "./icon.tsx";

type Props = ComponentProps<"button">;

/** Ignores the second click of a double click, which may land on a button that has just taken the first one's place. */
function Once({ onClick, ...rest }: Props) {
  function click(event: MouseEvent<HTMLButtonElement>): void {
    if (event.detail > 1) event.preventDefault();
    else onClick?.(event);
  }
  return <button type="button" onClick={click} {...rest} />;
}

export function Button({ className = "", ...rest }: Props) {
  return <Once className={`button ${className}`} {...rest} />;
}

export function IconButton({ icon, label, className = "", ...rest }: Props & { icon: IconName; label: string }) {
  return (
    <Once className={`icon-button ${className}`} aria-label={label} title={label} {...rest}>
      <Icon icon={icon} />
    </Once>
  );
}
