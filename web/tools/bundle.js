// Builds index.html, app.js and app.css: bundle.js OUTPUT_FOLDER PACKAGE_FOLDER [DEPFILE]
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
const { metafile } = await esbuild.build({
  entryPoints: { app: path.join(web, "src/main.tsx") },
  outdir: path.resolve(output),
  // esbuild looks for an alias in the working folder, whatever lies beside the sources.
  absWorkingDir: folder,
  alias: Object.fromEntries(Object.keys(dependencies).map((name) => [name, name])),
  bundle: true,
  minify: true,
  target: "es2022",
  metafile: true,
  logLevel: "warning",
});
const inputs = Object.keys(metafile.inputs).map((file) => path.resolve(folder, file));
const bundled = inputs.filter((file) => file.startsWith(folder + path.sep));
fs.appendFileSync(path.join(output, "app.js"), licenceComment(bundled));
fs.writeFileSync(path.join(output, "index.html"), read(web, "index.html"));

if (depfile) {
  const escape = (file) => file.replace(/[ #]/g, "\\$&").replaceAll("$", "$$$$");
  const sources = inputs.filter((file) => !bundled.includes(file)).map(escape);
  fs.writeFileSync(depfile, `${escape(path.join(output, "index.html"))}: ${sources.join(" ")}\n`);
}
