// Builds index.html, app.js, app.css and editor.js: bundle.js OUTPUT_FOLDER PACKAGE_FOLDER [DEPFILE]
//
// The packages are installed in PACKAGE_FOLDER rather than beside the sources, so that build
// folders share nothing and the source tree may be read-only.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { fileURLToPath } from "node:url";

const web = fileURLToPath(new URL("..", import.meta.url));
const MANIFESTS = ["package.json", "package-lock.json", ".npmrc"];
const read = (...parts) => fs.readFileSync(path.join(...parts), "utf8");

function installPackages(folder) {
  const stamp = path.join(folder, "installed");
  const wanted = MANIFESTS.map((name) => read(web, name)).join("");
  if (fs.existsSync(stamp) && read(stamp) === wanted) return;
  fs.rmSync(stamp, { force: true });
  for (const name of MANIFESTS) fs.writeFileSync(path.join(folder, name), read(web, name));
  const options = ["--omit=dev", "--ignore-scripts", "--prefer-offline", "--loglevel=error"];
  execFileSync("npm", ["ci", "--prefix", folder, ...options], { stdio: ["ignore", "ignore", 2] });
  fs.writeFileSync(stamp, wanted);
}

// The licences of the bundled packages require their notices to travel with the code.
function licenceComment(inputs) {
  const roots = inputs.flatMap((file) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []);
  const notices = [...new Set(roots)].sort().map((root) => {
    const licence = fs.readdirSync(root).find((name) => /^licen[cs]e/i.test(name));
    if (!licence) throw new Error(`${root} has no licence file`);
    return `${root.split("node_modules/").pop()}\n\n${read(root, licence)}`;
  });
  return `/*!\n${notices.join("\n").replaceAll("*/", "* /")}*/\n`;
}

const [output, packages, depfile] = process.argv.slice(2);
if (!output || !packages) {
  console.error("usage: bundle.js OUTPUT_FOLDER PACKAGE_FOLDER [DEPFILE]");
  process.exit(2);
}
fs.mkdirSync(packages, { recursive: true });
const folder = fs.realpathSync(packages);
installPackages(folder);

const esbuild = createRequire(path.join(folder, "package.json"))("esbuild");
const { dependencies } = JSON.parse(read(web, "package.json"));
const isPackaged = (file) => file.startsWith(folder + path.sep);

/** Returns the files that went into it. */
async function bundle(name, entry, format) {
  const { metafile } = await esbuild.build({
    entryPoints: { [name]: path.join(web, entry) },
    outdir: path.resolve(output),
    // esbuild looks for an alias in the working folder, whatever lies beside the sources.
    absWorkingDir: folder,
    alias: Object.fromEntries(Object.keys(dependencies).map((name) => [name, name])),
    bundle: true,
    minify: true,
    format,
    target: "es2022",
    metafile: true,
    logLevel: "warning",
  });
  const files = Object.keys(metafile.inputs).map((file) => path.resolve(folder, file));
  fs.appendFileSync(path.join(output, `${name}.js`), licenceComment(files.filter(isPackaged)));
  return files;
}

// The editor is larger than all the rest, so it is loaded only with the SQL console.
const inputs = [
  ...(await bundle("app", "src/main.tsx", "iife")),
  ...(await bundle("editor", "src/editor/main.ts", "esm")),
];
if (/<(\/script|\/style|!--)/i.test(read(output, "app.js") + read(output, "app.css")))
  throw new Error("the bundle holds markup, which would break an exported page");
fs.writeFileSync(path.join(output, "index.html"), read(web, "index.html"));

if (depfile) {
  const escape = (file) => file.replace(/[ #]/g, "\\$&").replaceAll("$", "$$$$");
  const sources = inputs.filter((file) => !isPackaged(file)).map(escape);
  fs.writeFileSync(depfile, `${escape(path.join(output, "index.html"))}: ${sources.join(" ")}\n`);
}
