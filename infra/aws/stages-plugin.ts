// Serverless 4 knows the key `stages`, and osls refuses it unless a plugin declares it. stack.ts reads it under both.

interface Serverless {
  readonly configSchemaHandler: {
    readonly schema: { readonly properties: Readonly<Record<string, unknown>> };
    defineTopLevelProperty(name: string, schema: object): void;
  };
}

/** Only `params`: osls would ignore whatever else Serverless 4 allows in a stage. */
const STAGES = {
  type: "object",
  additionalProperties: { type: "object", properties: { params: { type: "object" } }, additionalProperties: false },
};

export default class StagesPlugin {
  constructor({ configSchemaHandler }: Serverless) {
    if (!configSchemaHandler.schema.properties.stages) configSchemaHandler.defineTopLevelProperty("stages", STAGES);
  }
}
