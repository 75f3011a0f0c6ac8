import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

const mayNotImport = (...group) => ({
  "no-restricted-imports": ["error", { patterns: [{ group }] }],
});

export default defineConfig(
  { ignores: ["dist"] },
  js.configs.recommended,
  { files: ["**/*.js"], languageOptions: { globals: globals.node } },
  { files: ["tests/**"], languageOptions: { globals: globals.browser } },
  {
    files: ["src/**/*.{ts,tsx}"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
      "no-restricted-syntax": [
        "error",
        {
          selector: "[name=/^(dangerouslySetInnerHTML|innerHTML)$/]",
          message: "Text from a trace must stay text.",
        },
      ],
    },
  },
  { files: ["src/lib/**"], rules: mayNotImport("../*", "preact*", "@preact/*") },
  { files: ["src/state/**"], rules: mayNotImport("../views/*") },
);
