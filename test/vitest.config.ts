import { defineConfig } from "vitest/config";

const project = (name: string, testTimeout: number) => ({
  test: { name, include: [`test/${name}/**/*.test.ts`], testTimeout, hookTimeout: 900_000 },
});

export default defineConfig({
  root: new URL("..", import.meta.url).pathname,
  test: {
    globalSetup: "test/support/global-setup.ts",
    // Most files start a control plane of their own, and then spend half of their time waiting for it.
    maxWorkers: 4,
    projects: [
      project("unit", 60_000),
      project("integration", 180_000),
      project("faults", 600_000),
      { test: { ...project("deploy", 600_000).test, globalSetup: "test/deploy/global-setup.ts" } },
      project("fleet", 900_000),
    ],
  },
});
