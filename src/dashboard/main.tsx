import 'uplot/dist/uPlot.min.css';
import './styles/base.css';
import './styles/masthead.css';
import './styles/layout.css';
import './styles/overlays.css';
import './styles/controls.css';
import './styles/tables.css';
import './styles/overview.css';
import './styles/job.css';
import { render } from 'preact';
import { stayConnected } from './api/live.js';
import { App } from './shell/app.js';
import { listenForShortcuts } from './shell/shortcuts.js';

stayConnected();
listenForShortcuts();
render(<App />, document.body);
