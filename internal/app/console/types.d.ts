// The shapes that the console reads from the API.

type Values = Record<string, unknown>;

interface Part {
  text?: string;
  thought?: boolean;
  inlineData?: { mimeType: string; data: string; displayName?: string };
  fileData?: { fileUri: string };
  functionCall?: { id?: string; name: string; args?: Values };
  functionResponse?: { id?: string; name: string; response: Values };
}

interface Content {
  role?: string;
  parts?: Part[];
}

interface TurnEvent {
  id: string;
  invocationId: string;
  author: string;
  branch?: string;
  partial?: boolean;
  content?: Content;
  errorCode?: string;
  errorMessage?: string;
  actions?: {
    stateDelta?: Values;
    artifactDelta?: Record<string, number>;
    rewindBeforeInvocationId?: string;
    requestedToolConfirmations?: Values;
    compaction?: { compactedContent: Content };
  };
  customMetadata?: { seq?: number; trigger?: unknown; stateOps?: { op: string; key: string; value?: unknown }[] };
  usageMetadata?: { promptTokenCount?: number; candidatesTokenCount?: number };
  groundingMetadata?: { groundingChunks?: { web?: { title?: string; uri?: string } }[] };
}

interface Session {
  id: string;
  state: Values;
  events: TurnEvent[];
  lastUpdateTime: number;
}

interface Info {
  scripted: boolean;
  setup: string[];
  suggestions: Record<string, string[] | null> | null;
  problem: string;
}

interface Span {
  kind: string;
  name: string;
  outcome: string;
  start: number;
  took: number;
}

interface ModelRequest {
  agent: string;
  instruction?: string;
  contents: Content[];
}

interface Trace {
  spans: Span[] | null;
  requests: { body?: ModelRequest }[] | null;
  events: TurnEvent[] | null;
}

interface Memory {
  id: string;
  content: Content;
  author: string;
  timestamp: string;
  score?: number;
}

interface ArtifactVersion {
  version: number;
  createTime: number;
  mimeType?: string;
}

interface JSON {
  rawJSON?: (text: string) => unknown;
}
