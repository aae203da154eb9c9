import { showInspector } from "isolane/inspector";
import { indexedDbStore } from "isolane/session";
import { fillShop } from "../../inspector/shop.ts";

const store = indexedDbStore();
await fillShop(store, () => {});
await showInspector(document.querySelector("#inspector")!, { store });
