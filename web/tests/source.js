import { fileURLToPath } from "node:url";
import { build } from "esbuild";

/** Imports a module of src/lib, which Node cannot do by itself. */
export async function importLib(name) {
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(new URL(`../src/lib/${name}.ts`, import.meta.url))],
    bundle: true,
    format: "esm",
    write: false,
  });
  return import(
    `data:text/javascript;base64,${Buffer.from(outputFiles[0].contents).toString("base64")}`
  );
}
