import { render } from "preact";
import { followAddress } from "./state/trace";
import "./styles/theme.css";
import "./styles/page.css";
import "./styles/graph.css";
import "./styles/details.css";
import { App } from "./views/App";

followAddress();
render(<App />, document.getElementById("app") ?? document.body);
