export type * from './main/http/api.js';
export { createHandler, type Handler } from './main/http/handler.js';
export type { Authorize, HandlerOptions, ServeOptions } from './main/http/options.js';
export type { Redact } from './main/http/presenter.js';
export { type Server, serve } from './main/http/serve.js';
export type * from './main/http/wire.js';
