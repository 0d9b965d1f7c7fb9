/** Installs the tools that most of these files share, so that they can run side by side. */
export default async function setup() {
  await import("./tools.ts");
}
