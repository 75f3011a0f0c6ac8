// For the module that is loaded into Node programs, and its workloads. Run from the top folder.
import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";

export default defineConfig(
  js.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: { "no-unused-vars": ["error", { caughtErrorsIgnorePattern: "^ignored$" }] },
  },
  { files: ["**/preload.cjs"], languageOptions: { ecmaVersion: 5 } },
);
